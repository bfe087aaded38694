-- Every value is a function of its row's number, so each seeding gives the same data.

-- A whole number from 0 to n - 1.
CREATE FUNCTION draw(i int, salt int, n int) RETURNS int LANGUAGE sql IMMUTABLE
RETURN (hashint4extended(i, salt) & 2147483647)::int % n;

-- Likewise, with low numbers more likely.
CREATE FUNCTION skewed(i int, salt int, n int) RETURNS int LANGUAGE sql IMMUTABLE
RETURN (draw(i, salt, n)::bigint * draw(i, salt + 100, n) / n)::int;

CREATE FUNCTION scaled(n int) RETURNS int LANGUAGE sql IMMUTABLE
RETURN greatest(1, n * {{scale}})::int;

-- The time of row i of n, rising through 2024 and 2025.
CREATE FUNCTION moment(i int, n int) RETURNS timestamptz LANGUAGE sql IMMUTABLE
RETURN to_timestamp(1704067200 + ((i - 1) * 63158400::bigint + draw(i, 1, 63158400)) / n);

CREATE FUNCTION price_of(product int) RETURNS numeric LANGUAGE sql IMMUTABLE
RETURN (499 + 500 * skewed(product, 2, 60)) * 0.01;

-- Four trees, five levels deep. The first twenty categories hold no products.
INSERT INTO categories
SELECT i, CASE WHEN i > 4 THEN (i - 3) / 2 END,
       CASE WHEN i <= 4 THEN (ARRAY['Home', 'Outdoors', 'Office', 'Travel'])[i]
            ELSE (ARRAY['Basic', 'Classic', 'Compact', 'Folding', 'Heavy', 'Light', 'Modern', 'Rugged', 'Smart', 'Spare', 'Vintage'])[1 + i % 11]
                 || ' ' || (ARRAY['Bags', 'Boxes', 'Chairs', 'Clocks', 'Covers', 'Lamps', 'Mats', 'Racks', 'Shelves', 'Stands', 'Tables', 'Tools'])[1 + i % 12]
       END
FROM generate_series(1, 120) i;

INSERT INTO products
SELECT i, 21 + draw(i, 3, 100), 'Product ' || i, price_of(i),
       ARRAY(SELECT tag
             FROM unnest(ARRAY['sale', 'gift', 'eco', 'new', 'clearance', 'bulky', 'fragile', 'refurbished', 'imported', 'bundle'])
                  WITH ORDINALITY t (tag, n)
             WHERE draw(i, 200 + n::int, 100) < 42 - 3 * n)
FROM generate_series(1, scaled(50000)) i;

INSERT INTO inventory
SELECT i, (ARRAY['central', 'coast', 'east', 'harbour', 'north', 'south', 'valley', 'west'])[1 + (draw(i, 4, 8) + 3 * n) % 8],
       skewed(2 * i + n, 5, 400)
FROM generate_series(1, scaled(50000)) i, LATERAL (VALUES (0), (1)) w (n)
ORDER BY 1, 2;

-- Dates lie on a weekly grid, so many promotions share exactly one day.
INSERT INTO promotions
SELECT i, 1 + draw(i, 6, scaled(10000)), date '2025-01-06' + 7 * draw(i, 7, 48),
       CASE WHEN draw(i, 8, 8) > 0 THEN date '2025-01-06' + 7 * (draw(i, 7, 48) + draw(i, 9, 7)) END
FROM generate_series(1, scaled(50000)) i;

INSERT INTO customers
SELECT i, (ARRAY['customer', 'Customer', 'CUSTOMER'])[1 + (i # 1365) % 3] || (i # 1365) || '@example.com',
       (ARRAY['US', 'DE', 'GB', 'FR', 'JP', 'BR', 'CA', 'IN', 'AU', 'SE'])[1 + skewed(i, 10, 11)],
       jsonb_build_object(
           'language', (ARRAY['en', 'de', 'fr', 'ja', 'pt'])[1 + draw(i, 11, 5)],
           'notify', jsonb_build_object('offers', draw(i, 12, 2) = 0, 'shipping', draw(i, 13, 5) > 0, 'restock', draw(i, 14, 4) = 0),
           'delivery', (ARRAY['leave at the front door', 'hand to the recipient', 'hold at a pickup point'])[1 + draw(i, 15, 3)],
           'unsubscribe_token', md5('unsubscribe' || i))
FROM generate_series(1, scaled(100000)) i;

-- An order's products are neighbours, and may repeat. No product whose id is a multiple of 7 is ever ordered.
INSERT INTO order_items
SELECT i, line_no, product, 1 + skewed(3 * i + line_no, 16, 6), price_of(product)
FROM (SELECT i, line_no, near - (near % 7 = 0)::int AS product
      FROM (SELECT i, line_no, 1 + (skewed(i, 17, scaled(50000)) + draw(3 * i + line_no, 18, 9)) % scaled(50000) AS near
            FROM (SELECT i, generate_series(1, 1 + i % 3) AS line_no FROM generate_series(1, scaled(500000)) i) lines
            OFFSET 0) drawn
      OFFSET 0) items;

INSERT INTO orders
SELECT i, 1 + skewed(i, 19, scaled(100000)), 1 + draw(i, 20, 40),
       CASE WHEN draw(i, 21, 100) < 1 THEN 'pending' WHEN draw(i, 21, 100) < 9 THEN 'cancelled'
            WHEN draw(i, 21, 100) < 14 THEN 'returned' WHEN draw(i, 21, 100) < 24 THEN 'shipped' ELSE 'delivered' END,
       (ARRAY['WELCOME', 'LOYAL', 'SPRING'])[1 + draw(i, 22, 10)],
       moment(i, scaled(500000)), total
FROM (SELECT order_id AS i, sum(quantity * unit_price) AS total FROM order_items GROUP BY 1 ORDER BY 1) totals;

INSERT INTO sessions
SELECT i, CASE WHEN draw(i, 23, 4) > 0 THEN 1 + skewed(i, 24, scaled(100000)) END,
       (ARRAY['phone', 'desktop', 'tablet'])[1 + skewed(i, 25, 4)],
       moment(i, scaled(700000)),
       CASE WHEN draw(i, 26, 10) > 0 THEN 1 + skewed(i, 27, 7200) END
FROM generate_series(1, scaled(700000)) i;

-- Small enough for a GIN index on details to build in a few seconds.
INSERT INTO audit_logs
SELECT i, 1 + draw(i, 28, 40), moment(i, scaled(200000)),
       format('{"entity": "%s", "entity_id": %s, "request": {"id": "req-%s", "via": "%s"}, "change": {"field": "%s", "reason": "%s"}, "comment": "%s"}',
              (ARRAY['order', 'customer', 'product'])[1 + draw(i, 29, 3)], 1 + draw(i, 30, scaled(5000)), 1000 + i / 3,
              (ARRAY['web', 'api', 'batch'])[1 + draw(i / 3, 31, 3)],
              (ARRAY['status', 'address', 'price', 'note'])[1 + draw(i, 32, 4)],
              CASE WHEN draw(i, 33, 500) = 0 THEN 'fraud' ELSE (ARRAY['routine', 'correction', 'request'])[1 + draw(i, 34, 3)] END,
              (ARRAY['Changed at the request of the account holder.', 'Changed by the nightly reconciliation job.'])[1 + draw(i, 35, 2)])::jsonb
FROM generate_series(1, scaled(200000)) i;

DROP FUNCTION price_of, moment, scaled, skewed, draw;
