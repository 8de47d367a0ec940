// SPDX-License-Identifier: GPL-2.0-only
/* Parses the commands that users write to /proc. Nothing here keeps state. */
#include <linux/ctype.h>
#include <linux/kernel.h>
#include <linux/string.h>
#include <linux/uaccess.h>

#include "parse.h"

#define SPACES	" \t\r\n"
#define DIGITS	"0123456789"

static const struct {
	const char *name;
	u64 ns;
	int decimals;
} units[] = {
	{ "s", 1000000000, 9 },
	{ "ms", 1000000, 6 },
	{ "us", 1000, 3 },
	{ "ns", 1, 0 },
};

int smi_refuse(struct smi_error *error, int err, const char *format, ...)
{
	va_list args;
	char *c;

	va_start(args, format);
	vsnprintf(error->text, sizeof(error->text), format, args);
	va_end(args);

	/* The text quotes the user, and ends up in a line of status and in the log. */
	for (c = error->text; *c; c++)
		if (!isascii(*c) || !isprint(*c))
			*c = '?';
	return err;
}

int smi_copy_command(char command[SMI_COMMAND_MAX], const char __user *from, size_t size,
		     struct smi_error *error)
{
	size_t i;

	if (size >= SMI_COMMAND_MAX)
		return smi_refuse(error, -E2BIG, "the write is too long; keep it under %d bytes",
				  SMI_COMMAND_MAX);
	if (copy_from_user(command, from, size))
		return smi_refuse(error, -EFAULT, "the write's buffer cannot be read");
	for (i = 0; i < size; i++) {
		if (!command[i])
			return smi_refuse(error, -EINVAL, "the write holds a NUL byte; send text");
		command[i] = tolower(command[i]);
	}
	command[size] = '\0';
	return 0;
}

char *smi_next_word(char **rest)
{
	char *word = *rest + strspn(*rest, SPACES);
	char *end = word + strcspn(word, SPACES);

	*rest = *end ? end + 1 : end;
	*end = '\0';
	return *word ? word : NULL;
}

/* Digits finer than 1 / @scale, a power of ten, are dropped. */
static bool parse_scaled(const char *text, const char *end, u64 scale, u64 *scaled)
{
	bool any_digit = false;
	u64 value = 0;

	for (; text < end && isdigit(*text); text++) {
		value = value * 10 + (*text - '0');
		if (value > SMI_TIME_MAX_NS / scale)
			return false;
		any_digit = true;
	}
	value *= scale;
	if (text < end && *text == '.') {
		for (text++; text < end && isdigit(*text); text++) {
			scale /= 10;
			value += (*text - '0') * scale;
			any_digit = true;
		}
	}
	*scaled = value;
	return any_digit && text == end && value <= SMI_TIME_MAX_NS;
}

bool smi_parse_decimal(const char *text, u64 scale, u64 *scaled)
{
	return parse_scaled(text, text + strlen(text), scale, scaled);
}

bool smi_parse_time(const char *text, u64 *ns)
{
	const char *unit = text + strspn(text, DIGITS ".");
	size_t i;

	for (i = 0; i < ARRAY_SIZE(units); i++)
		if (!strcmp(unit, units[i].name))
			return parse_scaled(text, unit, units[i].ns, ns);
	return false;
}

struct smi_time_text smi_time(u64 ns)
{
	struct smi_time_text time;
	size_t i = 0;
	int length;

	while (ns && ns < units[i].ns)
		i++;
	length = snprintf(time.text, sizeof(time.text), "%llu.%0*llu",
			  ns / units[i].ns, units[i].decimals, ns % units[i].ns);
	while (time.text[length - 1] == '0')
		length--;
	if (time.text[length - 1] == '.')
		length--;
	snprintf(time.text + length, sizeof(time.text) - length, "%s", units[i].name);
	return time;
}

static void list_name(char *list, size_t size, const char *name)
{
	size_t length = strlen(list);

	snprintf(list + length, size - length, "%s%s", length ? ", " : "", name);
}

static int read_time(const struct smi_key *key, struct smi_value *value, struct smi_error *error)
{
	if (!smi_parse_time(value->text, &value->number))
		return smi_refuse(error, -EINVAL,
				  "%s=%.32s is not a time; write one like 150us, 1.43ms or 8s, under a year",
				  key->name, value->text);
	if (value->number < key->min || value->number > key->max)
		return smi_refuse(error, -ERANGE, "%s=%.32s is out of range; use %s to %s",
				  key->name, value->text,
				  smi_time(key->min).text, smi_time(key->max).text);
	return 0;
}

static int read_number(const struct smi_key *key, struct smi_value *value, struct smi_error *error)
{
	unsigned int base = strncmp(value->text, "0x", 2) ? 10 : 16;

	if (kstrtoull(value->text, base, &value->number))
		return smi_refuse(error, -EINVAL,
				  "%s=%.32s is not a whole number; use %llu to %llu",
				  key->name, value->text, key->min, key->max);
	if (value->number < key->min || value->number > key->max)
		return smi_refuse(error, -ERANGE, "%s=%.32s is out of range; use %llu to %llu",
				  key->name, value->text, key->min, key->max);
	return 0;
}

static int read_choice(const struct smi_key *key, struct smi_value *value, struct smi_error *error)
{
	char names[96] = "";

	for (value->number = 0; key->choices[value->number]; value->number++) {
		if (!strcmp(value->text, key->choices[value->number]))
			return 0;
		list_name(names, sizeof(names), key->choices[value->number]);
	}
	return smi_refuse(error, -EINVAL, "%s=%.32s is unknown; use one of %s",
			  key->name, value->text, names);
}

static int read_value(const struct smi_key *key, struct smi_value *value, struct smi_error *error)
{
	switch (key->type) {
	case SMI_KEY_TIME:
		return read_time(key, value, error);
	case SMI_KEY_NUMBER:
		return read_number(key, value, error);
	case SMI_KEY_CHOICE:
		return read_choice(key, value, error);
	default:
		return 0;
	}
}

static int read_word(char *word, const struct smi_key *keys, struct smi_value *values,
		     size_t count, struct smi_error *error)
{
	char *equals = strchr(word, '=');
	char names[96] = "";
	size_t i;

	if (!equals)
		return smi_refuse(error, -EINVAL,
				  "'%.32s' is not key=value; leave no spaces inside a setting",
				  word);
	*equals = '\0';
	for (i = 0; i < count && strcmp(word, keys[i].name); i++)
		list_name(names, sizeof(names), keys[i].name);
	if (i == count)
		return smi_refuse(error, -EINVAL, "the key '%.32s' is unknown; use %s",
				  word, names);
	if (values[i].given)
		return smi_refuse(error, -EINVAL, "%s is given twice; keep one", word);
	values[i].given = true;
	values[i].text = equals + 1;
	return read_value(&keys[i], &values[i], error);
}

int smi_parse_args(char *input, const struct smi_key *keys, struct smi_value *values,
		   size_t count, struct smi_error *error)
{
	char *word;
	int err = 0;

	memset(values, 0, count * sizeof(*values));
	while (!err && (word = smi_next_word(&input)))
		err = read_word(word, keys, values, count, error);
	return err;
}
