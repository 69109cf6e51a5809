// What the runs on WebGPU and in WebAssembly share. A routine calls these, with BigInts for sizes.

const rounded = (bytes, unit) => Math.ceil(Number(bytes) / unit) * unit;

class Run {
    constants = [];
    temporaries = [];

    constant(number) {
        return this.constants[number];
    }

    temporary(number) {
        return this.temporaries[number];
    }

    trade(slots, first, second) {
        [slots[first], slots[second]] = [slots[second], slots[first]];
    }

    async is_true(flag) {
        return new Uint8Array(await this.download(flag, 1))[0] !== 0;
    }

    async check_indices(words, bytes) {
        const found = new Int32Array(await this.download(words, bytes));
        if (found.some(Boolean)) throw new RangeError("an index is out of range");
    }
}
