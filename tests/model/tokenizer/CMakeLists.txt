triax_tests(tokenizer USES tokenizer LINKS ${TRIAX_RAPIDCHECK})
