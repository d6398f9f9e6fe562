// Controls a simulated plant, using nothing of mpcloop but its contract.
//
//   mpcloop up example:linear
//   npm install && node plant.js localhost:50051 ../../proto/mpcloop.proto

const grpc = require("@grpc/grpc-js");
const loader = require("@grpc/proto-loader");

const [address, proto] = process.argv.slice(2);
const definition = loader.loadSync(proto, { longs: Number, defaults: true });
const { Solver } = grpc.loadPackageDefinition(definition).mpcloop.v1;

const metadata = new grpc.Metadata();
if (process.env.TOKEN) metadata.set("authorization", `Bearer ${process.env.TOKEN}`);
const stream = new Solver(address, grpc.credentials.createInsecure()).Control(metadata);

async function main() {
  const replies = stream[Symbol.asyncIterator]();
  const ask = async (request) => {
    stream.write({ problem: "linear", plant: "node-1", ...request });
    return (await replies.next()).value;
  };

  let [x1, x2] = [0.5, 0.1];
  let memory, cost;
  for (let k = 0; k < 20; k++) {
    const reply = await ask({ memory, step: { state: { values: [x1, x2] }, cost } });
    const [u] = reply.action;
    console.log(JSON.stringify({ state: [x1, x2], u, status: reply.status }));
    memory = reply.memory;
    cost = (x1 ** 2 + x2 ** 2) / 2 + u ** 2 / 4;
    [x1, x2] = [0.9 * x1 + 0.35 * x2 + 0.0813 * u, 1.1 * x2 + 0.2 * u];
  }
  const last = { state: { values: [x1, x2] }, cost, end: "END_TRUNCATED" };
  await ask({ memory, step: last, flush: true });
  stream.end();
}

main();
