// Runs routines on a GPUDevice.

const LAUNCH_BYTES = 256; // of the uniform buffer: the number of groups, and then the arguments
const MAX_LAUNCHES = 256; // in one submission
const MAX_GROUPS_ALONG_AXIS = 65535;

class GpuRun extends Run {
    #device;
    #uniforms;
    #words = new BigUint64Array((MAX_LAUNCHES * LAUNCH_BYTES) / 8);
    #launches = 0;
    #encoder = null;
    #kernels = [];

    constructor(device) {
        super();
        this.#device = device;
    }

    async open(library, bytes) {
        const device = this.#device;
        const usage = GPUBufferUsage.UNIFORM | GPUBufferUsage.COPY_DST;
        this.#uniforms = device.createBuffer({ size: this.#words.byteLength, usage });
        this.constants = library.constants.map(([offset, size]) =>
            this.upload(new Uint8Array(bytes, offset, size)),
        );
        this.temporaries = library.temporaries.map((size) => this.allocate(size));
        this.#kernels = await Promise.all(library.kernels.map((kernel) => this.#load(kernel)));
    }

    close() {
        for (const buffer of [this.#uniforms, ...this.constants, ...this.temporaries]) buffer.destroy();
    }

    // WebGPU reports errors only to a scope that is open.
    async checked(action) {
        const device = this.#device;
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

    free(buffer) {
        buffer.destroy();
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
}
