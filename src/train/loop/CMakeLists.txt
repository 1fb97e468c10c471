triax_module(loop USES resume)
