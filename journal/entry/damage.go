package entry

import (
	"errors"
	"fmt"
)

// Damage says that stored data is missing or corrupt.
type Damage struct {
	What   string
	Detail string
}

// Damaged returns a Damage.
func Damaged(what, format string, args ...any) error {
	return &Damage{What: what, Detail: fmt.Sprintf(format, args...)}
}

func (d *Damage) Error() string { return fmt.Sprintf("%s is damaged: %s", d.What, d.Detail) }

// IsDamage reports whether err is or wraps a Damage.
func IsDamage(err error) bool { return errors.As(err, new(*Damage)) }
