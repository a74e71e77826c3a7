"""The `trainer` and `loop` engines of `stepscope finetune`. The recorder times them like any other script."""
