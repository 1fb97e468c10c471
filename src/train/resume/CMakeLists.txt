triax_module(resume USES log)
