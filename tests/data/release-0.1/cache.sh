kernary stats                               # where it is, and what it holds
kernary gc --max-size 500M --max-age 30d
kernary clear
