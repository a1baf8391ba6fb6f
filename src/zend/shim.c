#include "wrapper.h"

_Bool prof_try(void (*work)(void *), void *data)
{
	volatile _Bool came_back = 0;
	zend_try {
		work(data);
		came_back = 1;
	} zend_end_try();
	return came_back;
}

zend_string *prof_string_new(const char *bytes, size_t len)
{
	return zend_string_init(bytes, len, 0);
}

void prof_unwrap_reference(zval *value)
{
	zend_unwrap_reference(value);
}

#if PHP_VERSION_ID >= 80000
/* Both are inline functions in some versions. */
void prof_observe_call(zend_execute_data *frame)
{
	zend_observer_fcall_begin(frame);
	zend_observer_fcall_end(frame, NULL);
}
#endif
