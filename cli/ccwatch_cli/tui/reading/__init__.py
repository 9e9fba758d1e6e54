"""Reading one session: the screen in reader.py, and the parts that it is made of."""
