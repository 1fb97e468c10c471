triax_tests(finetune USES project)
