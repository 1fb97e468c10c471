triax_tests(launch USES launch)
