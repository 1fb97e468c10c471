triax_module(engine USES model schedule)
