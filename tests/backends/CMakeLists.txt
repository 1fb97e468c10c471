triax_tests(backends USES cpu reference trace)

add_test(NAME backends.ProductsUnderAnOpenMpThreadLimit
         COMMAND backends_test --gtest_filter=*MatmulAcrossBlocks*)
set_tests_properties(backends.ProductsUnderAnOpenMpThreadLimit PROPERTIES
                     ENVIRONMENT OMP_THREAD_LIMIT=1)
