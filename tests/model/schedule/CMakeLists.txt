triax_tests(schedule USES schedule)
