"""From arithmetic to vector machine code, through LLVM. Nothing here knows about control."""
