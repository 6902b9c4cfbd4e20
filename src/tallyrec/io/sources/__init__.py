"""The sources of tables, one in each file that `registry` lists, and the parts that they share."""
