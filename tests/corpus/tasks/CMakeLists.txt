triax_tests(tasks USES tasks)
