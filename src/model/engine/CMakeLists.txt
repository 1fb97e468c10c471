triax_module(engine USES layers schedule)
