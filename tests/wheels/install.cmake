# Installs the wheel's Python half with pip, and its native half from BUILD, into SITE.
file(REMOVE_RECURSE "${SITE}")
execute_process(COMMAND "${PYTHON}" -m pip install --quiet --no-index --no-build-isolation
  --no-deps --no-compile --config-settings wheel.cmake=false --config-settings wheel.py-api=py3
  --target "${SITE}" "${SOURCE}"
  COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND "${CMAKE_COMMAND}" --install "${BUILD}" --prefix "${SITE}/cubinet"
  OUTPUT_QUIET COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND "${CMAKE_COMMAND}" --install "${BUILD}" --prefix "${SITE}/cubinet"
  --component python OUTPUT_QUIET COMMAND_ERROR_IS_FATAL ANY)
