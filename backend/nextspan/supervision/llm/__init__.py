"""An LLM as a teacher: the call, the prompt, its replies, and the stored answers."""
