"""The baselines for service.py: an empty grpcio stream and call, and an empty FastAPI route."""

import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
import uvicorn
from fastapi import FastAPI

app = FastAPI()


@app.post("/empty")
async def empty():
    return {}


if __name__ == "__main__":
    methods = {
        "Echo": grpc.stream_stream_rpc_method_handler(lambda requests, _: requests),
        "Once": grpc.unary_unary_rpc_method_handler(lambda request, _: request),
    }
    server = grpc.server(
        ThreadPoolExecutor(4), [grpc.method_handlers_generic_handler("Echo", methods)]
    )
    server.add_insecure_port(f"127.0.0.1:{sys.argv[1]}")
    server.start()
    uvicorn.run(app, port=int(sys.argv[2]), log_level="warning", access_log=False)
