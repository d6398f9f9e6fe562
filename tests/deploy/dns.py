"""What Docker's DNS does for Compose: one name, with an address for each running replica."""

import socket
import socketserver
import struct
import threading


class Answer(socketserver.BaseRequestHandler):
    def handle(self):
        query, connection = self.request
        addresses = list(self.server.addresses)
        header = query[:2] + struct.pack("!5H", 0x8180, 1, len(addresses), 0, 0)
        record = struct.pack("!3HIH", 0xC00C, 1, 1, 1, 4)  # the name asked for, as an A record
        answers = b"".join(record + socket.inet_aton(address) for address in addresses)
        connection.sendto(header + query[12:] + answers, self.client_address)


class Dns(socketserver.UDPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Answer)
        self.addresses, self.port = set(), self.server_address[1]
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
