"""What `tercet worker` is given."""

from tests.fleet.chaos import shop

order, chat = shop.order, shop.chat()
