CREATE INDEX ON products (category_id);
CREATE INDEX ON promotions (product_id);
CREATE INDEX ON orders (customer_id);
CREATE INDEX ON order_items (order_id);
CREATE INDEX ON order_items (product_id);
CREATE INDEX ON audit_logs (actor_id);
