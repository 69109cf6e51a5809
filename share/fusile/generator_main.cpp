// Declared here, since <fusile/aot.hpp> takes seconds to compile.
namespace fusile::detail {
int generate_graphs(int count, char** arguments);
}

int main(int count, char** arguments) { return fusile::detail::generate_graphs(count, arguments); }
