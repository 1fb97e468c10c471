triax_tests(base USES device reference LINKS ${TRIAX_RAPIDCHECK})
