// Runs routines in WebAssembly, on the calling thread. A buffer is an address in its memory.

const PAGE_BYTES = 1 << 16;
const STACK_BYTES = 1 << 20;
const CACHE_LINE = 64;
const MAX_BUFFERS = 64; // of one kernel
const MAX_ARGUMENTS = 1024;
// Kernels call these for remainders and for large angles. All their other math is inline.
const C_LIBRARY = { sinf: Math.sin, cosf: Math.cos, tanf: Math.tan, fmodf: (x, y) => x % y };

const offset_by = (address, bytes) => address + bytes;

class WasmRun extends Run {
    #memory = new WebAssembly.Memory({ initial: 0 });
    #end = 0; // of what is allocated; the stack comes first, so that its overflow traps
    #kernels = [];
    #buffers;
    #arguments;
    #shared;

    async open(library, bytes) {
        const stackEnd = this.allocate(STACK_BYTES) + STACK_BYTES;
        const env = {
            ...C_LIBRARY,
            __linear_memory: this.#memory,
            __stack_pointer: new WebAssembly.Global({ value: "i32", mutable: true }, stackEnd),
            __indirect_function_table: new WebAssembly.Table({ initial: 0, element: "anyfunc" }),
        };
        const { instance } = await WebAssembly.instantiate(new Uint8Array(bytes, ...library.module), { env });
        this.#kernels = library.kernels.map(({ entry }) => instance.exports[entry]);
        this.#buffers = this.allocate(4 * MAX_BUFFERS);
        this.#arguments = this.allocate(8 * MAX_ARGUMENTS);
        this.#shared = this.allocate(Math.max(0, ...library.kernels.map(({ sharedBytes }) => sharedBytes)));
        this.constants = library.constants.map((piece) => this.upload(new Uint8Array(bytes, ...piece)));
        this.temporaries = library.temporaries.map((size) => this.allocate(size));
    }

    close() {
        this.#memory = this.#kernels = null;
    }

    checked(action) {
        return action();
    }

    #bytesAt(address, bytes) {
        return new Uint8Array(this.#memory.buffer, address, Number(bytes));
    }

    allocate(bytes) {
        const address = this.#end;
        const end = address + rounded(bytes, CACHE_LINE);
        const lacking = end - this.#memory.buffer.byteLength;
        if (lacking > 0) this.#memory.grow(Math.ceil(lacking / PAGE_BYTES));
        this.#end = end;
        return address;
    }

    // A call's buffers are the latest, and all go at its end.
    free(address) {
        this.#end = Math.min(this.#end, address);
    }

    upload(array) {
        const address = this.allocate(array.byteLength);
        const bytes = new Uint8Array(array.buffer, array.byteOffset, array.byteLength);
        this.#bytesAt(address, bytes.length).set(bytes);
        return address;
    }

    download(address, bytes) {
        return this.#bytesAt(address, bytes).slice().buffer;
    }

    flush() {}

    // What a routine calls. Its sizes are BigInts.

    launch(kernel, groups, buffers, values) {
        new Uint32Array(this.#memory.buffer, this.#buffers, MAX_BUFFERS).set(buffers);
        new BigUint64Array(this.#memory.buffer, this.#arguments, MAX_ARGUMENTS).set(values);
        this.#kernels[kernel](this.#buffers, this.#arguments, this.#shared, 0n, groups);
    }

    clear(address, bytes) {
        this.#bytesAt(address, bytes).fill(0);
    }

    copy(to, from, bytes) {
        this.#bytesAt(to, bytes).set(this.#bytesAt(from, bytes));
    }
}
