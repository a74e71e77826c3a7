stepscope_add_tests()
