"""Between the reader's text and a model's tokens: prompts, the codec, streaming and schemas."""
