triax_tests(tokenize USES tokens records tokenizer)
add_dependencies(tokenize_test triax)
