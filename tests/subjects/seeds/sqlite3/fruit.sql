CREATE TABLE fruit(name TEXT, price REAL);
INSERT INTO fruit VALUES('apple', 2.5), ('pear', 3);
SELECT name, avg(price) FROM fruit WHERE price > 1 GROUP BY name;
