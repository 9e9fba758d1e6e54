"""Reading and waiting on what other machines have sent."""
