-- Every value is a function of its row's number, so each seeding gives the same data.
-- Most rows are drawn at random. The rest are planted on the cases' bounds and ties, and are the same at every scale.

-- A whole number from 0 to n - 1.
CREATE FUNCTION draw(i int, salt int, n int) RETURNS int LANGUAGE sql IMMUTABLE
RETURN (hashint4extended(i, salt) & 2147483647)::int % n;

-- Likewise, with low numbers more likely.
CREATE FUNCTION skewed(i int, salt int, n int) RETURNS int LANGUAGE sql IMMUTABLE
RETURN (draw(i, salt, n)::bigint * draw(i, salt + 100, n) / n)::int;

-- Below a scale of 0.01, ids that the cases name would be missing, and tables too small for an index to pay.
CREATE FUNCTION scaled(n int) RETURNS int LANGUAGE sql IMMUTABLE
RETURN (n * greatest({{scale}}, 0.01))::int;

-- The numbers from 1 to n out of order, so that no table is stored in the order of its key.
CREATE FUNCTION shuffled(n int) RETURNS SETOF int LANGUAGE sql IMMUTABLE
AS 'SELECT i FROM generate_series(1, n) i ORDER BY hashint4extended(i, 0)';

-- A time from January 2024 to January 2026, which does not rise with i.
CREATE FUNCTION moment(i int) RETURNS timestamptz LANGUAGE sql IMMUTABLE
RETURN to_timestamp(1704067200 + draw(i, 1, 65836800));

CREATE FUNCTION price_of(product int) RETURNS numeric LANGUAGE sql IMMUTABLE
RETURN (499 + 500 * skewed(product, 2, 60)) * 0.01;

-- The moments on each side of the start of 2025, the start of its December, and its end.
CREATE TEMP TABLE edges (n int, at timestamptz);
INSERT INTO edges VALUES
    (1, '2026-01-01 00:00Z'), (2, '2025-01-01 00:00Z'), (3, '2025-12-31 23:59:59.5Z'),
    (4, '2025-12-01 00:00Z'), (5, '2025-11-30 23:59:59.5Z'), (6, '2024-12-31 23:59:59.5Z');

-- Four trees, five levels deep. The first nineteen categories hold no products.
INSERT INTO categories
SELECT i, CASE WHEN i > 4 THEN (i - 3) / 2 END,
       CASE WHEN i <= 4 THEN (ARRAY['Home', 'Outdoors', 'Office', 'Travel'])[i]
            ELSE (ARRAY['Basic', 'Classic', 'Compact', 'Folding', 'Heavy', 'Light', 'Modern', 'Rugged', 'Smart', 'Spare', 'Vintage'])[1 + i % 11]
                 || ' ' || (ARRAY['Bags', 'Boxes', 'Chairs', 'Clocks', 'Covers', 'Lamps', 'Mats', 'Racks', 'Shelves', 'Stands', 'Tables', 'Tools'])[1 + i % 12]
       END
FROM shuffled(120) i;

INSERT INTO products
SELECT i, 22 + draw(i, 3, 99), 'Product ' || i, price_of(i),
       ARRAY(SELECT tag
             FROM unnest(ARRAY['sale', 'gift', 'eco', 'new', 'clearance', 'bulky', 'fragile', 'refurbished', 'imported', 'bundle'])
                  WITH ORDINALITY t (tag, n)
             WHERE draw(i, 200 + n::int, 100) < 42 - 3 * n)
FROM shuffled(scaled(50000)) i;

-- Category 21 averages 20, so one price is exactly 1.5 times that. Categories 20, 21, 25 and 26 each have a price above it.
-- The rare tags tie with each other, on fewer than three products.
INSERT INTO products
SELECT scaled(50000) + n, category, 'Product ' || scaled(50000) + n, price, tags::text[]
FROM (VALUES (7, 21, 30, '{eco,sale,wool,cork,teak}'), (2, 21, 5, '{linen,sale,eco,bamboo}'), (9, 21, 40, '{sale,teak,eco,jute}'),
             (4, 21, 5, '{eco,sale}'), (1, 21, 20, '{cork,eco,hemp,sale,wool,oak}'), (8, 20, 5, '{sale,eco,slate,linen,felt}'),
             (3, 20, 90, '{}'), (6, 25, 900, '{eco,wholesale,oak}'), (5, 26, 900, '{eco,sale,clearance,refurbished,felt}'))
     planted (n, category, price, tags);

INSERT INTO inventory
SELECT i, (ARRAY['central', 'coast', 'east', 'harbour', 'north', 'south', 'valley', 'west'])[1 + (draw(i, 4, 8) + 3 * n) % 8],
       skewed(2 * i + n, 5, 400)
FROM (SELECT (k + 1) / 2 AS i, k % 2 AS n FROM shuffled(2 * scaled(50000)) k) lines;

-- Dates lie on a weekly grid, so many promotions share exactly one day.
INSERT INTO promotions
SELECT i, 1 + draw(i, 6, scaled(10000)), date '2025-01-06' + 7 * draw(i, 7, 48),
       CASE WHEN draw(i, 8, 8) > 0 THEN date '2025-01-06' + 7 * (draw(i, 7, 48) + draw(i, 9, 7)) END
FROM shuffled(scaled(50000)) i;

-- Promotions that share one day, miss by one, are the same, last a day or never end.
INSERT INTO promotions
SELECT scaled(50000) + 3 * n - p, (ARRAY[1, 150, 151])[1 + p], first_day::date, last_day::date
FROM (VALUES (5, '2024-03-01', '2024-03-10'), (2, '2024-03-10', '2024-03-20'), (7, '2024-03-21', NULL), (1, '2024-04-01', NULL),
             (6, '2024-03-20', '2024-03-20'), (3, '2024-03-01', '2024-03-10'), (4, '2024-02-20', '2024-02-29'))
     planted (n, first_day, last_day), generate_series(0, 2) p;

-- Customers 390 and 777 have one address in different case, and that of 778 begins with it.
INSERT INTO customers
SELECT i, CASE i WHEN 777 THEN 'CusTomer1235@Example.COM' WHEN 778 THEN 'customer1235@example.com.example'
                 ELSE (ARRAY['customer', 'Customer', 'CUSTOMER'])[1 + (i # 1365) % 3] || (i # 1365) || '@example.com' END,
       (ARRAY['US', 'DE', 'GB', 'FR', 'JP', 'BR', 'CA', 'IN', 'AU', 'SE'])[1 + skewed(i, 10, 11)],
       jsonb_build_object(
           'language', (ARRAY['en', 'de', 'fr', 'ja', 'pt'])[1 + draw(i, 11, 5)],
           'notify', jsonb_build_object('offers', draw(i, 12, 2) = 0, 'shipping', draw(i, 13, 5) > 0, 'restock', draw(i, 14, 4) = 0),
           'delivery', (ARRAY['leave at the front door', 'hand to the recipient', 'hold at a pickup point'])[1 + draw(i, 15, 3)],
           'unsubscribe_token', md5('unsubscribe' || i))
FROM shuffled(scaled(100000)) i;

-- An order's products are neighbours, and may repeat. Its lines are stored out of order, and some are discounted.
-- Products 5, 10 and 14 are only in planted orders. 100, 101, 130, 131 and the other multiples of 7 below 200 are in none.
INSERT INTO order_items
SELECT i, line_no, product, 1 + skewed(3 * i + line_no, 16, 6), price_of(product) - ((i + line_no) % 5 = 0)::int
FROM (SELECT i, line_no,
             CASE WHEN near >= 200 THEN near WHEN near IN (100, 101) THEN 99 WHEN near IN (130, 131) THEN 129
                  WHEN near % 7 = 0 OR near IN (5, 10) THEN near - 1 ELSE near END AS product
      FROM (SELECT i, 1 + (n + i / 3) % (1 + i % 3) AS line_no,
                   1 + (skewed(i, 17, scaled(50000)) + draw(3 * i + n, 18, 9)) % scaled(50000) AS near
            FROM (SELECT i, generate_series(1, 1 + i % 3) AS n FROM shuffled(scaled(500000)) i) lines
            OFFSET 0) drawn
      OFFSET 0) items;

-- Some totals include postage, so they are not the sum of their lines. Customer 13 never returns an order.
INSERT INTO orders
SELECT i, customer, 1 + draw(i, 20, 40),
       CASE WHEN fate < 1 THEN 'pending' WHEN fate < 9 THEN 'cancelled'
            WHEN fate < 14 AND customer <> 13 THEN 'returned' WHEN fate < 24 THEN 'shipped' ELSE 'delivered' END,
       (ARRAY['WELCOME', 'LOYAL', 'SPRING'])[1 + draw(i, 22, 10)],
       moment(i), goods + CASE WHEN i % 4 = 0 THEN 4.95 ELSE 0 END
FROM (SELECT order_id AS i, 1 + skewed(order_id, 19, scaled(100000)) AS customer, draw(order_id, 21, 100) AS fate,
             sum(quantity * unit_price) AS goods
      FROM order_items GROUP BY 1 ORDER BY hashint4extended(order_id, 0)) totals;

-- Those of 2023 come before every drawn order, which therefore cannot disturb their gaps and ties.
CREATE TEMP TABLE planted_orders AS
SELECT row_number() OVER (ORDER BY md5(concat_ws(' ', customer, extract(epoch FROM at)::bigint, products)))::int AS n, *
FROM (
    -- Large enough to lead their categories if they are counted.
    SELECT 300, 'delivered', at, ARRAY[300 + n], 500 + n FROM edges
    UNION ALL
    -- A tie before a gap of 61 dates that is barely 60 days long, then two orders on one date, and two gaps of 60 dates.
    SELECT customer, status, at::timestamptz, ARRAY[410 + n, 400 + n, 420 + n], 1
    FROM unnest(ARRAY[1, 30, 31, 50, 75, 100, 125, 150, 175, 200, 201]) customer,
         (VALUES (1, 'returned', '2023-01-10 23:30Z'), (2, 'returned', '2023-01-10 23:30Z'), (3, 'delivered', '2023-01-10 23:30Z'),
                 (4, 'returned', '2023-03-12 00:10Z'), (5, 'shipped', '2023-03-12 08:00Z'), (6, 'returned', '2023-05-11 23:50Z'),
                 (7, 'delivered', '2023-07-10 12:00Z'), (8, 'cancelled', '2023-07-11 12:00Z')) times (n, status, at)
    UNION ALL
    -- The oldest pending orders tie in threes, so a limit of 20 cuts through a tie.
    SELECT 400 + n, 'pending', timestamptz '2023-09-01 09:00Z' + n % 8 * interval '1 hour', ARRAY[430 + n], 1 FROM generate_series(1, 24) n
    UNION ALL
    -- Twelve products tie for third place beside product 14. Product 5 has one companion, and 10 has only itself.
    SELECT 500 + n::int, 'delivered', '2023-10-01 12:00Z', ARRAY[a, b], 1
    FROM unnest(array_fill(14, ARRAY[16]) || ARRAY[5, 10],
                ARRAY(SELECT generate_series(320, 331)) || ARRAY[340, 340, 341, 341, 350, 10]) WITH ORDINALITY pairs (a, b, n)
) planted (customer, status, at, products, quantity);

INSERT INTO order_items
SELECT scaled(500000) + n, line_no, product, quantity + line_no % 2, price_of(product)
FROM planted_orders, unnest(products) WITH ORDINALITY lines (product, line_no)
ORDER BY hashint4extended(3 * n + line_no::int, 0);

INSERT INTO orders
SELECT scaled(500000) + n, customer, 7, status, NULL, at,
       4.95 + (SELECT sum((quantity + line_no % 2) * price_of(product)) FROM unnest(products) WITH ORDINALITY lines (product, line_no))
FROM planted_orders
ORDER BY hashint4extended(n, 0);

INSERT INTO sessions
SELECT i, CASE WHEN draw(i, 23, 4) > 0 THEN 1 + skewed(i, 24, scaled(100000)) END,
       (ARRAY['phone', 'desktop', 'tablet'])[1 + skewed(i, 25, 4)],
       moment(i),
       CASE WHEN draw(i, 26, 10) > 0 THEN skewed(i, 27, 7200) END
FROM shuffled(scaled(700000)) i;

-- A length of 0 is known. The only session on a television has no known length.
INSERT INTO sessions
SELECT scaled(700000) + n, 300, (ARRAY['phone', 'desktop', 'tablet'])[1 + n % 3], at, 60 * n FROM edges
UNION ALL VALUES (scaled(700000) + 7, 300, 'phone', timestamptz '2025-06-15 12:00Z', 0),
                 (scaled(700000) + 8, 300, 'television', timestamptz '2025-06-15 12:00Z', NULL);

-- Small enough for a GIN index on details to build in a few seconds.
-- The latest rows belong to actors 17 and 18, and tie in fours, so a limit of 10 cuts through a tie.
-- Some rows mention fraud without having it as their reason, and the request of row 700 begins like req-1500.
INSERT INTO audit_logs
SELECT i, CASE WHEN i <= 2000 AND i % 100 IN (17, 18) THEN i % 100 ELSE 1 + draw(i, 28, 40) END,
       CASE WHEN i <= 2000 AND i % 100 IN (17, 18) THEN timestamptz '2026-02-01 09:00Z' + i / 100 * 3 % 5 * interval '1 hour' ELSE moment(i) END,
       format('{"entity": "%s", "entity_id": %s, "request": {"id": "req-%s", "via": "%s"}, "change": {"field": "%s", "reason": "%s"}, "comment": "%s"}',
              (ARRAY['order', 'customer', 'product'])[1 + draw(i, 29, 3)], 1 + draw(i, 30, scaled(5000)),
              CASE WHEN i = 700 THEN 15000 ELSE 1000 + i / 3 END,
              (ARRAY['web', 'api', 'batch'])[1 + draw(i / 3, 31, 3)],
              CASE WHEN i % 500 = 252 THEN 'fraud' ELSE (ARRAY['status', 'address', 'price', 'note'])[1 + draw(i, 32, 4)] END,
              CASE i % 500 WHEN 250 THEN 'fraud' WHEN 251 THEN 'fraud cleared' WHEN 253 THEN 'Fraud'
                           ELSE (ARRAY['routine', 'correction', 'request'])[1 + draw(i, 34, 3)] END,
              (ARRAY['Changed at the request of the account holder.', 'Changed by the nightly reconciliation job.'])[1 + draw(i, 35, 2)])::jsonb
FROM shuffled(scaled(200000)) i;

DROP TABLE planted_orders, edges;
DROP FUNCTION price_of, moment, shuffled, scaled, skewed, draw;
