"""What `stepscope tune` adds to a recording: containment of its writes, and a fingerprint of its learning."""
