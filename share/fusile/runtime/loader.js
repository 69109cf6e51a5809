// Opens a library on WebGPU or in WebAssembly, and checks the arguments of its graphs.

const ARRAYS = {
    bool: Uint8Array,
    int8: Int8Array,
    int16: Int16Array,
    int32: Int32Array,
    int64: BigInt64Array,
    uint8: Uint8Array,
    uint16: Uint16Array,
    uint32: Uint32Array,
    uint64: BigUint64Array,
    float16: Uint16Array,
    bfloat16: Uint16Array,
    float8_e4m3fn: Uint8Array,
    float8_e5m2: Uint8Array,
    float32: Float32Array,
    complex64: Float32Array,
};

const isGpuBuffer = (value) => globalThis.GPUBuffer !== undefined && value instanceof GPUBuffer;

// The sizes' values in their order, and the ports at those sizes.
function measured(name, graph, given) {
    const sizes = graph.sizes.map(({ name: size, min, max }) => {
        const value = given?.[size];
        if (!Number.isInteger(value)) throw new TypeError(`${name}: pass the sizes first, as { ${size}: ${max} }`);
        if (value < min || value > max) throw new RangeError(`${name}: ${size} is ${value}; use ${min} to ${max}`);
        return BigInt(value);
    });
    const ports = graph.shapes(sizes).map((extents, i) => {
        const shape = extents.map(Number);
        return { ...graph.ports[i], shape, bytes: shape.reduce((a, b) => a * b, graph.ports[i].itemsize) };
    });
    return { sizes, ports };
}

function requireFit(graph, { name, role, dtype, shape, bytes }, value) {
    if (value === undefined && role === "result") return;
    const kind = ARRAYS[dtype];
    const size = rounded(bytes, 16);
    if (isGpuBuffer(value) ? value.size >= size : value instanceof kind && value.byteLength === bytes) return;
    throw new TypeError(
        `${graph}: ${name} is ${dtype} of shape (${shape.join(", ")}); pass a ${kind.name} of ` +
            `${bytes / kind.BYTES_PER_ELEMENT} or a GPUBuffer of ${size} bytes`,
    );
}

// A typed array is copied in and, unless it is an argument, out. A result that is not passed is a
// new one. Gives the results, or the only one.
async function callGraph(run, routine, { sizes, ports }, values, buffers) {
    await routine(run, buffers, sizes);
    run.flush();
    const results = [];
    for (const [i, { role, dtype, bytes }] of ports.entries()) {
        let value = values[i];
        if (role !== "argument" && !isGpuBuffer(value)) {
            const found = new ARRAYS[dtype](await run.download(buffers[i], bytes));
            value?.set(found);
            value ??= found;
        }
        if (role === "result") results.push(value);
    }
    return results.length === 1 ? results[0] : results;
}

// A GPUDevice, or else "wasm".
async function chooseDevice(library) {
    const adapter = library.webgpu && (await globalThis.navigator?.gpu?.requestAdapter());
    if (adapter) return adapter.requestDevice();
    if (library.wasm) return "wasm";
    throw new Error("this browser has no WebGPU, or finds no adapter");
}

async function fetchBytes(url) {
    if (url.protocol === "file:" && globalThis.process?.versions?.node) {
        const { readFile } = await import(/* webpackIgnore: true */ "node:fs/promises");
        return new Uint8Array(await readFile(url)).buffer;
    }
    const response = await fetch(url);
    if (!response.ok) throw new Error(`cannot fetch ${url}: status ${response.status}`);
    return response.arrayBuffer();
}

async function openLibrary(library, device) {
    device ??= await chooseDevice(library);
    const isWasm = device === "wasm";
    const target = isWasm ? "wasm" : "webgpu";
    const code = library[target];
    if (!code) throw new Error(`this module was compiled without the target web:${target}`);
    const bytes = isWasm || code.constants.length > 0 ? await fetchBytes(library.url) : null;
    const run = isWasm ? new WasmRun() : new GpuRun(device);
    await run.checked(() => run.open(code, bytes));

    const opened = { device, close: () => run.close() };
    let previous = Promise.resolve(); // calls share the temporaries, so they take turns
    for (const [number, [name, graph]] of Object.entries(library.graphs).entries()) {
        opened[name] = async (...values) => {
            const call = measured(name, graph, graph.sizes.length > 0 ? values.shift() : {});
            call.ports.forEach((port, i) => requireFit(name, port, values[i]));
            if (isWasm && values.some(isGpuBuffer)) throw new TypeError(`${name}: WebAssembly takes no GPUBuffer`);
            const turn = async () => {
                const made = [];
                try {
                    const buffers = call.ports.map(({ role, bytes }, i) => {
                        if (isGpuBuffer(values[i])) return values[i];
                        made.push(role === "result" ? run.allocate(bytes) : run.upload(values[i]));
                        return made.at(-1);
                    });
                    return await callGraph(run, code.routines[number], call, values, buffers);
                } finally {
                    run.flush();
                    for (const buffer of made) run.free(buffer);
                }
            };
            const result = previous.then(() => run.checked(turn));
            previous = result.catch(() => {});
            return result;
        };
    }
    return opened;
}
