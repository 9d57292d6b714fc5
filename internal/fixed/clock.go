package fixed

import (
	"regexp"
	"strconv"
	"strings"
)

var clockSyntax = regexp.MustCompile(`^(-?)(?:(\d{1,9}):([0-5]\d)|(\d{1,9})):([0-5]\d)(\.\d{1,30})?$`)

// IsClock reports that text is a duration as a stopwatch shows it, like 1:23.456 or 2:09:37.
func IsClock(text string) bool { return strings.Contains(text, ":") && clockSyntax.MatchString(text) }

// ClockToSeconds rewrites such a duration as a decimal number of seconds. It returns any other text as it is.
func ClockToSeconds(text string) string {
	if !IsClock(text) {
		return text
	}
	parts := clockSyntax.FindStringSubmatch(text)
	sign, fraction := parts[1], parts[6]
	hours, _ := strconv.Atoi(parts[2]) // It is empty, and so 0, in a duration without hours.
	minutes, _ := strconv.Atoi(parts[3] + parts[4])
	seconds, _ := strconv.Atoi(parts[5])
	return sign + strconv.Itoa(hours*3600+minutes*60+seconds) + fraction
}
