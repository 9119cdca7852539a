"""What the shop and its audit agree on. Only the processes of a release can import the shop."""

#: The application's own database, in the folder that every process works in.
BOOKS = "books.db"
CHARGES_AT_ONCE = 2
