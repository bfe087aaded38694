CREATE TABLE categories (id int PRIMARY KEY, parent_id int, name text NOT NULL);
CREATE TABLE products (id int PRIMARY KEY, category_id int NOT NULL, name text NOT NULL, price numeric(10,2) NOT NULL, tags text[] NOT NULL);
CREATE TABLE inventory (product_id int, warehouse text, quantity int NOT NULL, PRIMARY KEY (product_id, warehouse));
CREATE TABLE promotions (id int PRIMARY KEY, product_id int NOT NULL, first_day date NOT NULL, last_day date);
CREATE TABLE customers (id int PRIMARY KEY, email text NOT NULL, country text NOT NULL, preferences jsonb NOT NULL);
CREATE TABLE orders (id int PRIMARY KEY, customer_id int NOT NULL, store_id int NOT NULL, status text NOT NULL, coupon text, ordered_at timestamptz NOT NULL, total numeric(10,2) NOT NULL);
CREATE TABLE order_items (order_id int NOT NULL, line_no int NOT NULL, product_id int NOT NULL, quantity int NOT NULL, unit_price numeric(10,2) NOT NULL);
CREATE TABLE sessions (id int PRIMARY KEY, customer_id int, device text NOT NULL, started_at timestamptz NOT NULL, seconds int);
CREATE TABLE audit_logs (id int PRIMARY KEY, actor_id int NOT NULL, logged_at timestamptz NOT NULL, details jsonb NOT NULL);
