triax_tests(hub USES hub)
add_dependencies(hub_test triax)
