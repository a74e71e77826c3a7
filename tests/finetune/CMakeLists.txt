if(TARGET stepscope_finetune_host)
  stepscope_add_tests(stepscope_finetune_host)
endif()
