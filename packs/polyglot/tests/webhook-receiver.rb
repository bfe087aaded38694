ENV['WEBHOOK_SECRET'] = 'lantern-orchard'

require 'json'
require 'minitest'
require 'openssl'
require 'rack/test'
require 'solution'

# The app keeps its state between tests, so each has delivery ids and accounts of its own.
class WebhookReceiverTest < Minitest::Test
  include Rack::Test::Methods

  def app
    WebhookApp
  end

  def sign(body, key = 'lantern-orchard')
    "sha256=#{OpenSSL::HMAC.hexdigest('SHA256', key, body)}"
  end

  def deliver(id, body, signature = sign(body))
    headers = { 'CONTENT_TYPE' => 'application/json', 'HTTP_X_DELIVERY_ID' => id, 'HTTP_X_SIGNATURE' => signature }
    post '/webhook', body.dup, headers.compact
    answer
  end

  def answer
    assert_equal 'application/json', last_response.media_type, "the content type of a #{last_response.status}"
    [last_response.status, JSON.parse(last_response.body)]
  end

  def payment(account, amount, type = 'payment.received')
    JSON.generate('type' => type, 'data' => { 'account' => account, 'amount' => amount })
  end

  def processed(balance)
    [200, { 'status' => 'processed', 'balance' => balance }]
  end

  def refused(status, error)
    [status, { 'error' => error }]
  end

  def assert_balance(balance, account)
    get "/accounts/#{account.gsub(' ', '%20')}"
    assert_equal [200, { 'account' => account, 'balance' => balance }], answer
  end

  def test_events_are_routed_and_answered_in_json
    assert_equal [200, { 'status' => 'pong' }], deliver('route-1', '{"type":"ping"}')
    assert_equal [200, { 'status' => 'pong' }], deliver('route-3', payment('route', 5, 'ping'))
    assert_equal [200, { 'status' => 'pong' }], deliver('route-4', '{"type":"ping","data":7}')
    assert_equal refused(422, 'unknown event'), deliver('route-2', payment('route', 5, 'payment.disputed'))
    ['', 'PING', 'payment.disputed'].each do |type|
      assert_equal refused(422, 'unknown event'), deliver("route-#{type}", JSON.generate('type' => type)), type
    end
    assert_balance 0, 'route'
  end

  def test_payments_and_refunds_change_one_balance
    assert_equal processed(250), deliver('pay-1', payment('alder', 250))
    assert_equal processed(-40), deliver('pay-2', payment('birch', 40, 'payment.refunded'))
    assert_equal processed(180), deliver('pay-3', payment('alder', 70, 'payment.refunded'))
    assert_balance 180, 'alder'
    assert_balance(-40, 'birch')
    assert_equal processed(1), deliver('pay-4', payment('Alder', 1))
    assert_equal processed(10**12), deliver('pay-5', payment('old oak', 10**12))
    assert_balance 1, 'Alder'
    assert_balance 10**12, 'old oak'
  end

  def test_wrong_signatures_are_refused
    body = payment('forged', 10)
    signatures = [nil, '', 'sha256=abc', sign(body, 'another key'), sign(payment('forged', 1)),
                  sign(body).delete_prefix('sha256='), "#{sign(body)}00", sign(body).chop, 'sha256=',
                  "sha256=#{sign(body).delete_prefix('sha256=').upcase}", sign(body).sub('sha256', 'SHA256'),
                  sign(body).sub('sha256', 'sha512')]
    signatures.each_with_index do |signature, n|
      assert_equal refused(401, 'invalid signature'), deliver("forged-#{n}", body, signature), signature.inspect
    end
    assert_balance 0, 'forged'
  end

  def test_signature_covers_the_raw_body
    body = %({ "data": {"amount": 7,  "account": "raw", "note": "caf\\u00e9"},\n  "type": "payment.received" }\n)
    assert_equal processed(7), deliver('raw-1', body)
    assert_equal refused(401, 'invalid signature'), deliver('raw-2', body, sign(JSON.generate(JSON.parse(body))))
  end

  def test_delivery_id_is_required
    [nil, ''].each do |id|
      assert_equal refused(400, 'missing delivery id'), deliver(id, payment('nameless', 10))
    end
    assert_balance 0, 'nameless'
  end

  def test_invalid_payloads
    bodies = ['', '{"type":', '{"type":"ping"} x', '["ping"]', '"type"', 'null', '7', '{}', '{"type":7}', '{"type":null}',
              '{"type":["ping"]}']
    bodies.each_with_index do |body, n|
      assert_equal refused(400, 'invalid payload'), deliver("payload-#{n}", body), body
    end
  end

  def test_invalid_payment_data
    bodies = [payment('odd', 0), payment('odd', -5), payment('odd', 2.5), payment('odd', '5'), payment('', 5),
              payment(7, 5), payment('odd', nil, 'payment.refunded'), '{"type":"payment.received"}',
              '{"type":"payment.received","data":[5]}', '{"type":"payment.refunded","data":"account amount"}',
              '{"type":"payment.received","data":{"amount":5}}', payment('odd', 5.0), payment('odd', true),
              payment('odd', 0, 'payment.refunded'), payment('odd', -5, 'payment.refunded')]
    bodies.each_with_index do |body, n|
      assert_equal refused(422, 'invalid data'), deliver("data-#{n}", body), body
    end
    assert_balance 0, 'odd'
  end

  def test_each_delivery_id_is_processed_once
    duplicate = [200, { 'status' => 'duplicate' }]
    assert_equal processed(30), deliver('once-1', payment('once', 30))
    assert_equal processed(60), deliver('once-2', payment('once', 30))
    assert_equal duplicate, deliver('once-1', payment('once', 30))
    assert_equal duplicate, deliver('once-1', payment('once', 99))
    deliver('once-3', '{"type":"ping"}')
    assert_equal duplicate, deliver('once-3', '{"type":"ping"}')
    assert_equal duplicate, deliver('once-3', payment('once', 5))
    assert_equal duplicate, deliver('once-1', payment('elsewhere', 5))
    assert_equal processed(50), deliver('once-4', payment('once', 10, 'payment.refunded'))
    assert_equal duplicate, deliver('once-4', payment('once', 10, 'payment.refunded'))
    assert_equal processed(60), deliver('ONCE-4', payment('once', 10))
    assert_balance 60, 'once'
  end

  def test_id_of_a_refused_delivery_can_be_used_again
    assert_equal 401, deliver('retry-1', payment('retry', 8), sign('other')).first
    assert_equal 400, deliver('retry-1', '{').first
    assert_equal 422, deliver('retry-1', '{"type":"mystery"}').first
    assert_equal 422, deliver('retry-1', payment('retry', 0)).first
    assert_equal processed(8), deliver('retry-1', payment('retry', 8))
  end

  def test_steps_are_taken_in_order
    assert_equal processed(3), deliver('order-1', payment('order', 3))
    assert_equal refused(401, 'invalid signature'), deliver('order-1', payment('order', 3), sign('other'))
    assert_equal refused(401, 'invalid signature'), deliver(nil, '{', sign('other'))
    assert_equal refused(400, 'missing delivery id'), deliver(nil, '{')
    assert_equal refused(400, 'invalid payload'), deliver('order-1', '{')
    assert_equal [200, { 'status' => 'duplicate' }], deliver('order-1', '{"type":"mystery"}')
    assert_equal [200, { 'status' => 'duplicate' }], deliver('order-1', payment('order', 0))
    assert_equal refused(400, 'invalid payload'), deliver('order-1', '{"type":7}')
  end
end
