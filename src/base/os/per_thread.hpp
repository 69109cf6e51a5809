#pragma once

namespace fusile::os {

/// Calls `destroy(object)` when this thread ends, after its own variables have been destroyed. It
/// is never called for the thread that ends the process.
void destroy_with_thread(void (*destroy)(void* object), void* object);

/// A `thread_local` that the program's destructors and exit handlers can still use. A plain one is
/// destroyed before they run.
template <class T>
class PerThread {
public:
    T& operator*() {
        if (value_ == nullptr) {
            value_ = new T();
            destroy_with_thread(destroy, this);
        }
        return *value_;
    }
    T* operator->() { return &**this; }

private:
    static void destroy(void* self) {
        T*& value = static_cast<PerThread*>(self)->value_;
        delete value;
        value = nullptr;
    }

    T* value_ = nullptr;
};

}  // namespace fusile::os
