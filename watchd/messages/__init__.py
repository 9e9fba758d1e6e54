"""Messages between sessions: who may send one, delivering it, and finding its answer."""
