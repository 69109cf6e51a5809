// Runs a library's graphs on a GPUDevice.

const LAUNCH_BYTES = 256; // of the uniform buffer: the number of groups, and then the arguments
const MAX_LAUNCHES = 256; // in one submission
const MAX_GROUPS_ALONG_AXIS = 65535;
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
    float32: Float32Array,
    complex64: Float32Array,
};

const rounded = (bytes, unit) => Math.ceil(Number(bytes) / unit) * unit;

async function checked(device, action) {
    device.pushErrorScope("out-of-memory");
    device.pushErrorScope("validation");
    try {
        return await action();
    } finally {
        const errors = await Promise.all([device.popErrorScope(), device.popErrorScope()]);
        const error = errors.find(Boolean);
        if (error) throw new Error(`WebGPU: ${error.message}`);
    }
}

class Run {
    #device;
    #uniforms;
    #words = new BigUint64Array((MAX_LAUNCHES * LAUNCH_BYTES) / 8);
    #launches = 0;
    #encoder = null;
    #kernels = [];
    #constants = [];
    #temporaries = [];

    async open(device, library, bytes) {
        this.#device = device;
        const usage = GPUBufferUsage.UNIFORM | GPUBufferUsage.COPY_DST;
        this.#uniforms = device.createBuffer({ size: this.#words.byteLength, usage });
        this.#constants = library.constants.map(([offset, size]) =>
            this.upload(new Uint8Array(bytes, offset, size)),
        );
        this.#temporaries = library.temporaries.map((size) => this.allocate(size));
        this.#kernels = await Promise.all(library.kernels.map((kernel) => this.#load(kernel)));
    }

    close() {
        for (const buffer of [this.#uniforms, ...this.#constants, ...this.#temporaries]) buffer.destroy();
    }

    // The layout is stated, because a kernel need not use every buffer that it is given.
    async #load({ writes, code }) {
        const types = ["uniform", ...writes.map((is) => (is ? "storage" : "read-only-storage"))];
        const visibility = GPUShaderStage.COMPUTE;
        const entries = types.map((type, binding) => ({ binding, visibility, buffer: { type } }));
        const layout = this.#device.createBindGroupLayout({ entries });
        const pipeline = await this.#device.createComputePipelineAsync({
            layout: this.#device.createPipelineLayout({ bindGroupLayouts: [layout] }),
            compute: { module: this.#device.createShaderModule({ code }) },
        });
        return { layout, pipeline };
    }

    #commands() {
        return (this.#encoder ??= this.#device.createCommandEncoder());
    }

    allocate(bytes, mappedAtCreation = false) {
        const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;
        return this.#device.createBuffer({ size: Math.max(rounded(bytes, 16), 16), usage, mappedAtCreation });
    }

    upload(array) {
        const buffer = this.allocate(array.byteLength, true);
        const bytes = new Uint8Array(array.buffer, array.byteOffset, array.byteLength);
        new Uint8Array(buffer.getMappedRange()).set(bytes);
        buffer.unmap();
        return buffer;
    }

    async download(buffer, bytes) {
        if (bytes === 0) return new ArrayBuffer(0);
        const usage = GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST;
        const readable = this.#device.createBuffer({ size: rounded(bytes, 4), usage });
        this.copy(readable, buffer, bytes);
        this.flush();
        await readable.mapAsync(GPUMapMode.READ);
        const copied = readable.getMappedRange().slice(0, Number(bytes));
        readable.destroy();
        return copied;
    }

    flush() {
        if (this.#encoder === null) return;
        const queue = this.#device.queue;
        queue.writeBuffer(this.#uniforms, 0, this.#words, 0, (this.#launches * LAUNCH_BYTES) / 8);
        queue.submit([this.#encoder.finish()]);
        this.#encoder = null;
        this.#launches = 0;
    }

    // What a routine calls. Its sizes are BigInts.

    constant(number) {
        return this.#constants[number];
    }

    temporary(number) {
        return this.#temporaries[number];
    }

    trade(slots, first, second) {
        [slots[first], slots[second]] = [slots[second], slots[first]];
    }

    launch(kernel, count, buffers, values) {
        const groups = Number(count);
        if (this.#launches === MAX_LAUNCHES) this.flush();
        const offset = this.#launches++ * LAUNCH_BYTES;
        this.#words.set([count, ...values], offset / 8);
        const { layout, pipeline } = this.#kernels[kernel];
        const uniforms = { buffer: this.#uniforms, offset, size: LAUNCH_BYTES };
        const resources = [uniforms, ...buffers.map((buffer) => ({ buffer }))];
        const entries = resources.map((resource, binding) => ({ binding, resource }));
        const rows = Math.ceil(groups / MAX_GROUPS_ALONG_AXIS);
        const pass = this.#commands().beginComputePass();
        pass.setPipeline(pipeline);
        pass.setBindGroup(0, this.#device.createBindGroup({ layout, entries }));
        pass.dispatchWorkgroups(Math.ceil(groups / rows), rows);
        pass.end();
    }

    clear(buffer, bytes) {
        this.#commands().clearBuffer(buffer, 0, rounded(bytes, 4));
    }

    copy(to, from, bytes) {
        this.#commands().copyBufferToBuffer(from, 0, to, 0, rounded(bytes, 4));
    }

    async is_true(flag) {
        return new Uint8Array(await this.download(flag, 1))[0] !== 0;
    }

    async check_indices(words, bytes) {
        const found = new Int32Array(await this.download(words, bytes));
        if (found.some(Boolean)) throw new RangeError("an index is out of range");
    }
}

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
    if (value instanceof GPUBuffer ? value.size >= size : value instanceof kind && value.byteLength === bytes) return;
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
        if (role !== "argument" && !(value instanceof GPUBuffer)) {
            const found = new ARRAYS[dtype](await run.download(buffers[i], bytes));
            value?.set(found);
            value ??= found;
        }
        if (role === "result") results.push(value);
    }
    return results.length === 1 ? results[0] : results;
}

async function firstDevice() {
    const adapter = await navigator.gpu?.requestAdapter();
    if (!adapter) throw new Error("this browser has no WebGPU, or finds no adapter");
    return adapter.requestDevice();
}

async function fetchBytes(url) {
    const response = await fetch(url);
    if (!response.ok) throw new Error(`cannot fetch ${url}: status ${response.status}`);
    return response.arrayBuffer();
}

async function openLibrary(library, device) {
    device ??= await firstDevice();
    const bytes = library.constants.length > 0 ? await fetchBytes(library.url) : null;
    const run = new Run();
    await checked(device, () => run.open(device, library, bytes));

    const opened = { device, close: () => run.close() };
    let previous = Promise.resolve(); // calls share the temporaries, so they take turns
    for (const [name, graph] of Object.entries(library.graphs)) {
        opened[name] = async (...values) => {
            const call = measured(name, graph, graph.sizes.length > 0 ? values.shift() : {});
            call.ports.forEach((port, i) => requireFit(name, port, values[i]));
            const turn = async () => {
                const buffers = call.ports.map(({ role, bytes }, i) => {
                    if (values[i] instanceof GPUBuffer) return values[i];
                    return role === "result" ? run.allocate(bytes) : run.upload(values[i]);
                });
                try {
                    return await callGraph(run, graph.routine, call, values, buffers);
                } finally {
                    run.flush();
                    buffers.forEach((buffer, i) => buffer === values[i] || buffer.destroy());
                }
            };
            const result = previous.then(() => checked(device, turn));
            previous = result.catch(() => {});
            return result;
        };
    }
    return opened;
}
