"""Ways to store a polynomial. A network holds arrays and contracts them; it never fits."""
