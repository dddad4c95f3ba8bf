// The exec: protocol in float32, for a class with step(grads, params, lr), getState() and setState(t, m, v).
const { readSync, writeSync } = require("node:fs");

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

exports.serve = async (Adam) => {
  const slots = [];
  for (;;) {
    const [request, slot, ...words] = receiveLine().split(" ");
    const [adam, numbers] = [slots[slot], words.map(Number)];
    const receiveTwoLists = () => [0, 1].map(() => adam.sizes.map((size) => receive(new Float32Array(size))));
    if (request === "hello") {
      send("adam 1 dtypes=float32 abilities=set_lr,state");
    } else if (request === "new") {
      const [, lr, beta1, beta2, eps, , , ...sizes] = numbers;
      adam?.dispose?.();
      slots[slot] = Object.assign(new Adam(sizes, lr, beta1, beta2, eps), { sizes });
      ok();
    } else if (request === "step") {
      const [[lr, repeat], [grads, params]] = [numbers, receiveTwoLists()];
      for (let i = 0; i < repeat; i++) adam.step(grads, params, lr);
      ok([...grads, ...params]);
    } else if (request === "get") {
      const [t, m, v] = await adam.getState();
      ok([BigInt64Array.of(BigInt(t)), ...m, ...v]);
    } else if (request === "set") {
      await adam.setState(numbers[0], ...receiveTwoLists());
      ok();
    } else {
      throw new Error(`unknown request ${request}`);
    }
  }
};
