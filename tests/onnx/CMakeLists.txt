function(fusile_add_onnx_tests name)
    cmake_parse_arguments(PARSE_ARGV 1 test "" "" "FILES")
    list(TRANSFORM test_FILES PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
    fusile_add_pytests(onnx.${name} ${test_UNPARSED_ARGUMENTS}
        ARGUMENTS ${test_FILES} --build=${PROJECT_BINARY_DIR})
endfunction()

fusile_add_onnx_tests(nodes FILES test_nodes.py)
fusile_add_onnx_tests(models FILES test_command.py test_files.py test_graphs.py test_guide.py test_ops.py)
fusile_add_onnx_tests(processors FILES test_processors.py)
fusile_add_onnx_tests(published LABEL full FILES test_published.py test_shipping.py)  # it downloads 500 MB
