triax_module(report USES log)
