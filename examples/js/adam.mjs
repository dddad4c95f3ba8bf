// Speaks the exec: protocol (docs/protocol.md) for the optimizer in optimizer.mjs.
//
//     pytest --impl='exec:node adam.mjs'
import { readSync, writeSync } from "node:fs";
import { Adam } from "./optimizer.mjs";

const bytesOf = (array) => new Uint8Array(array.buffer, array.byteOffset, array.byteLength);

function receive(array) {
  const bytes = bytesOf(array);
  for (let done = 0, count; done < bytes.length; done += count) {
    count = readSync(0, bytes, done, bytes.length - done, null);
    if (count === 0) process.exit(0);
  }
  return array;
}

function receiveLine() {
  let line = "";
  for (const byte = new Uint8Array(1); receive(byte)[0] !== 10; ) line += String.fromCharCode(byte[0]);
  return line;
}

function send(line, arrays = []) {
  const bytes = Buffer.concat([Buffer.from(`${line}\n`), ...arrays.map(bytesOf)]);
  for (let done = 0; done < bytes.length; ) done += writeSync(1, bytes, done);
}

const ok = (arrays = []) => send(`ok ${arrays.reduce((sum, array) => sum + array.byteLength, 0)}`, arrays);

const slots = [];
for (;;) {
  const [request, slot, ...words] = receiveLine().split(" ");
  const [tensors, numbers] = [slots[slot], words.map(Number)];
  if (request === "hello") {
    send("adam 1 dtypes=float32,float64 abilities=set_lr,state");
  } else if (request === "new") {
    const [, lr, beta1, beta2, eps, weightDecay, , ...sizes] = numbers;
    const ArrayType = words[0] === "float32" ? Float32Array : Float64Array;
    slots[slot] = sizes.map((size) => new Adam(ArrayType, size, { lr, beta1, beta2, eps, weightDecay }));
    ok();
  } else if (request === "step") {
    const [lr, repeat] = numbers;
    const [grads, params] = [0, 1].map(() => tensors.map(({ m }) => receive(new m.constructor(m.length))));
    for (const tensor of tensors) tensor.lr = lr;
    for (let i = 0; i < repeat; i++) tensors.forEach((tensor, n) => tensor.step(grads[n], params[n]));
    ok([...grads, ...params]);
  } else if (request === "get") {
    ok([BigInt64Array.of(BigInt(tensors[0].t)), ...tensors.map(({ m }) => m), ...tensors.map(({ v }) => v)]);
  } else if (request === "set") {
    for (const tensor of tensors) receive(tensor.m);
    for (const tensor of tensors) receive(tensor.v);
    for (const tensor of tensors) tensor.t = numbers[0];
    ok();
  } else {
    throw new Error(`unknown request ${request}`);
  }
}
