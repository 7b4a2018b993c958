"""GPUs, TPUs and float32."""
