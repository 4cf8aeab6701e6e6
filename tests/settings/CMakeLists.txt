weir_unit_test(settings settings.c)
target_compile_definitions(test-settings PRIVATE MANUAL="${PROJECT_SOURCE_DIR}/docs/settings.md")
